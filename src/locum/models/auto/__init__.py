"""`auto`: try the models that suit a dataset within a time budget, and keep the best."""
