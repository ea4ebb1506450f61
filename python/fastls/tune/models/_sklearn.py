"""scikit-learn's models, but for histogram boosting."""

from typing import Any

from fastls.tune.models._family import Dimensions, Family, is_instance
from fastls.tune.space._dimensions import Choice, Float, Int

MAX_TREE_DEPTH = 9
# With any other kernel, X need not be a table of features.
_KERNELS = "linear", "poly", "rbf", "sigmoid"


class RandomForest(Family):
    name, title, package = "random_forest", "RandomForest", "sklearn"
    classes = "RandomForestClassifier", "RandomForestRegressor"

    def dimensions(self) -> Dimensions:
        return {
            "max_features": Float(0.1, 1),
            "min_samples_leaf": Int(1, 64, log=True),
            "max_samples": Float(0.2, 1),
        }

    def space(self, model: Any) -> Dimensions:
        return _without(self.dimensions(), "max_samples", not model.bootstrap)


class ExtraTrees(Family):
    name, title, package = "extra_trees", "ExtraTrees", "sklearn"
    classes = "ExtraTreesClassifier", "ExtraTreesRegressor"

    def dimensions(self) -> Dimensions:
        return {"max_features": Float(0.1, 1), "min_samples_leaf": Int(1, 32, log=True)}


class AdaBoost(Family):
    name, title, package, classes = "adaboost", "AdaBoostClassifier", "sklearn", ("AdaBoostClassifier",)

    def dimensions(self) -> Dimensions:
        from sklearn.tree import DecisionTreeClassifier

        # `AdaBoostClassifier()` has no tree on which to set a depth, so the choice is among whole trees.
        trees = {depth: DecisionTreeClassifier(max_depth=depth) for depth in range(1, MAX_TREE_DEPTH + 1)}
        return {"n_estimators": Int(2, 1000, log=True), "estimator": Choice(trees)}

    def accepts(self, model: Any) -> bool:
        return model.estimator is None or is_instance(model.estimator, "sklearn", ("DecisionTreeClassifier",))

    def space(self, model: Any) -> Dimensions:
        if model.estimator is None:
            return self.dimensions()
        # The user's own tree keeps its other settings.
        return _without(self.dimensions(), "estimator") | {"estimator__max_depth": Int(1, MAX_TREE_DEPTH)}


class LogisticRegression(Family):
    name, title, package = "logistic_regression", "LogisticRegression", "sklearn"
    classes = ("LogisticRegression",)

    def dimensions(self) -> Dimensions:
        return {"C": Float(1e-4, 1e4, log=True)}

    def accepts(self, model: Any) -> bool:
        return not is_instance(model, self.package, ("LogisticRegressionCV",))

    def space(self, model: Any) -> Dimensions:
        given = model.get_params()
        # scikit-learn 1.10 replaces C by its inverse, which has the same range.
        inverse = "alpha" in given and (given["alpha"] != 1 or given.get("C") in (None, "deprecated"))
        return {"alpha" if inverse else "C": self.dimensions()["C"]}


class GeneralisedLinear(Family):
    name, title, package = "glm", "Poisson, Gamma and Tweedie regressors", "sklearn"
    classes = "PoissonRegressor", "GammaRegressor", "TweedieRegressor"

    def dimensions(self) -> Dimensions:
        # Not `power`: it changes the deviance that `score` measures.
        return {"alpha": Float(1e-6, 1e2, log=True)}


class SVC(Family):
    name, title, package, classes = "svc", "SVC", "sklearn", ("SVC",)

    def dimensions(self) -> Dimensions:
        return {
            "kernel": Choice(["linear", "poly", "rbf"]),
            "C": Float(2**-5, 2**6, log=True),
            "gamma": Float(1e-4, 1e3, log=True, when={"kernel": "rbf"}),
            "degree": Int(2, 10, when={"kernel": "poly"}),
        }

    def accepts(self, model: Any) -> bool:
        return model.kernel in _KERNELS


class SVR(Family):
    name, title, package, classes = "svr", "SVR", "sklearn", ("SVR",)

    def dimensions(self) -> Dimensions:
        return {
            "C": Float(0.03, 300, log=True),
            "epsilon": Float(0.01, 1, log=True),
            "gamma": Float(1e-4, 3, log=True),
        }

    def accepts(self, model: Any) -> bool:
        return model.kernel in _KERNELS

    def space(self, model: Any) -> Dimensions:
        return _without(self.dimensions(), "gamma", model.kernel != "rbf")


class Neighbours(Family):
    name, title, package = "neighbours", "KNeighbors", "sklearn"
    classes = "KNeighborsClassifier", "KNeighborsRegressor"

    def dimensions(self) -> Dimensions:
        return {
            "n_neighbors": Int(1, 64, log=True),
            "weights": Choice(["uniform", "distance"]),
            "p": Choice([1, 2]),
        }

    def space(self, model: Any) -> Dimensions:
        return _without(self.dimensions(), "p", model.metric != "minkowski")


class MLP(Family):
    name, title, package, classes = "mlp", "MLP", "sklearn", ("MLPClassifier", "MLPRegressor")

    def dimensions(self) -> Dimensions:
        layers = {"32": (32,), "128": (128,), "64-64": (64, 64), "256-128": (256, 128)}
        return {
            "hidden_layer_sizes": Choice(layers),
            "activation": Choice(["relu", "tanh"]),
            "alpha": Float(1e-5, 10, log=True),
            "learning_rate_init": Float(3e-4, 0.03, log=True),
        }

    def space(self, model: Any) -> Dimensions:
        return _without(self.dimensions(), "learning_rate_init", model.solver == "lbfgs")


def _without(space: Dimensions, name: str, unused: bool = True) -> Dimensions:
    return {other: each for other, each in space.items() if not (unused and other == name)}
