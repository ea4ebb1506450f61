# The one list of the names in fastls.tune. Type checkers read it, and so does the lazy import in __init__.py.

from .comparison._comparison import Comparison as Comparison
from .comparison._replay import compare as compare
from .experience._experience import Experience as Experience
from .experience._meta_features import meta_features as meta_features
from .integrations._optuna import OptunaSampler as OptunaSampler
from .models._space_for import space_for as space_for
from .space._dimensions import Choice as Choice
from .space._dimensions import Float as Float
from .space._dimensions import Int as Int
from .storage._listing import studies as studies
from .strategies import Exhausted as Exhausted
from .study._outcome import Pruned as Pruned
from .study._study import Study as Study
from .study._trial import Trial as Trial
