from ._compare import Comparison as Comparison
from ._compare import compare as compare
from ._gui.api import Painter as Painter
from ._measure.objects import Objects as Objects
from ._measure.objects import find_objects as find_objects
from ._measure.quality import image_quality as image_quality
from ._plots.before_and_after import before_and_after as before_and_after
from ._samples import sample_path as sample_path
