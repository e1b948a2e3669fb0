"""Both papers' pipelines as scikit-learn transformers and classifiers."""
