"""Studies behind the interfaces of scikit-learn and Optuna."""
