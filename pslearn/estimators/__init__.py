"""scikit-learn estimators: thin classes over one engine."""
