from . import metrics as metrics
from .annotators.api import annotate as annotate
from .annotators.custom import Annotator as Annotator
from .auditing.agreement import agreement as agreement
from .auditing.api import audit as audit
from .auditing.api import compare as compare
from .encoders.encoder import embed as embed
from .errors import InputError as InputError
from .models.concept_model import load_model as load_model
from .models.sparse_head import SparseHead as SparseHead
from .models.training import train as train
from .pipeline.api import run as run
from .readers.loading import load_dataset as load_dataset
from .repairing.api import repair as repair
from .studies.api import study as study
from .vocab.api import propose_concepts as propose_concepts

__version__: str
