from ._base import Ranking as Ranking
from ._crf import ChainCRF as ChainCRF
from ._hmm import HMM as HMM
from ._inference import BestPath as BestPath
from ._inference import Posterior as Posterior
from ._inference import forward_backward as forward_backward
from ._inference import viterbi as viterbi
from ._memm import MEMM as MEMM
