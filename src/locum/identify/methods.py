"""The methods' names. This imports nothing, so that the command line can list them."""

DEFAULTS = ("auto", "latent-gls", "latent-tree", "latent-mesh", "best-subset")
TWINS = ("atn", "atn-sp", "atn-sk", "atn-mi")
BASELINES = ("least-squares", "lasso", "stlsq", "pcnn", "resnet", "eql", "dsr")
IN_TIME = {"dynamics": None, "first-order": 1, "second-order": 2}  # and the order of each
METHODS = DEFAULTS + tuple(IN_TIME) + TWINS + BASELINES

# Runs the twins and the baselines. It is found by name, so that the default methods do not import the paper's code.
PAPER_LEARNER = "locum.identify.paper.learners:learn"
