"""The methods' names. This imports nothing, so that the command line can list them."""

DEFAULTS = ("auto", "latent-gls", "latent-tree", "latent-mesh", "best-subset")
TWINS = ("atn", "atn-sp", "atn-sk", "atn-mi")
BASELINES = ("least-squares", "lasso", "stlsq", "pcnn", "resnet", "eql", "dsr")
METHODS = DEFAULTS + TWINS + BASELINES
