"""Divide-and-conquer subset selection, and a robustness test for object detectors."""

from garsdc.adapters import HuggingFaceDetector, TorchvisionDetector
from garsdc.attacks import AttackResult, attack
from garsdc.coco import CocoDataset
from garsdc.detections import Detections, Matching, Truth
from garsdc.evaluation import evaluate
from garsdc.fitness import margin_fitness, score_fitness
from garsdc.priors import BackbonePrior, DetectorPrior, GradientPrior
from garsdc.report import Metrics, Report
from garsdc.subsets import SubsetResult, select_subset

__all__ = [
    "AttackResult",
    "BackbonePrior",
    "CocoDataset",
    "Detections",
    "DetectorPrior",
    "GradientPrior",
    "HuggingFaceDetector",
    "Matching",
    "Metrics",
    "Report",
    "SubsetResult",
    "TorchvisionDetector",
    "Truth",
    "attack",
    "evaluate",
    "margin_fitness",
    "score_fitness",
    "select_subset",
]
