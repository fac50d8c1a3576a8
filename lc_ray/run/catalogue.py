"""Every stage: its name, its version, the facts that it stores with a result, and which results `gc` keeps.

The stages are listed here, below the features that run them, so that any code can read any stage's results.
"""

from lc_ray.run import facts
from lc_ray.run.stage import Kept, Stage

# Shared by several features
CORPUS = Stage("corpus", 2, facts.CorpusFacts, Kept.IF_LISTED)
LANGUAGES = Stage("languages", 1, facts.LanguageFacts, Kept.IF_LISTED)
SENTENCES = Stage("sentences", 1, facts.SentenceFacts, Kept.IF_LISTED)
VECTORS = Stage("vectors", 1, facts.VectorFacts, Kept.IF_LISTED)

# A run
IMPORT = Stage("imported", 1, facts.ImportFacts, Kept.ALWAYS)
OCCURRENCES = Stage("occurrences", 1, facts.OccurrenceFacts, Kept.IF_LISTED)
CLUSTERS = Stage("clusters", 1, facts.ClusterFacts, Kept.IF_LISTED)
CONCEPTS = Stage("concepts", 1, facts.ConceptFacts, Kept.IF_LISTED)
TAGS = Stage("tags", 1, facts.Facts, Kept.IF_LISTED)
COLUMN_TAGS = Stage("tags", 2, facts.Facts, Kept.IF_LISTED)
FEATURE_TAGS = Stage("tags", 2, facts.Facts, Kept.IF_LISTED)
PREDICTIONS = Stage("tags", 2, facts.Facts, Kept.IF_LISTED)
ALIGNMENT = Stage("alignment", 2, facts.ChanceFacts, Kept.IF_LISTED)
SHARING = Stage("sharing", 2, facts.ChanceFacts, Kept.IF_LISTED)
STABILITY = Stage("stability", 1, facts.Facts, Kept.WITH_ITS_SOURCES)
RESAMPLES = Stage("resamples", 1, facts.Facts, Kept.WITH_ITS_SOURCES)

# Made in a run when first asked for
VARIANCE = Stage("variance", 1, facts.ClusterFacts, Kept.WITH_ITS_SOURCES)
CENTROIDS = Stage("centroids", 1, facts.Facts, Kept.WITH_ITS_SOURCES)
MAP = Stage("map", 1, facts.Facts, Kept.WITH_ITS_SOURCES)
MEANS = Stage("means", 1, facts.Facts, Kept.WITH_ITS_SOURCES)
LEAF_ORDER = Stage("leaf_order", 1, facts.LeafFacts, Kept.WITH_ITS_SOURCES)

# A classifier
SPLITS = Stage("splits", 1, facts.Facts, Kept.WITH_ITS_SOURCES)
FIT = Stage("fit", 1, facts.FitFacts, Kept.ALWAYS)
CLASSIFIER = Stage("classifier", 1, facts.ClassifierFacts, Kept.ALWAYS)
FAMILIARITY = Stage("familiarity", 1, facts.Facts, Kept.ALWAYS)

# The point-of-view study
CLEANED = Stage("cleaned", 1, facts.CleaningFacts, Kept.IF_LISTED)
INSTANCES = Stage("instances", 2, facts.InstanceFacts, Kept.IF_LISTED)
STRUCTURE = Stage("structure", 1, facts.StructureFacts, Kept.IF_LISTED)
SEARCH = Stage("search", 1, facts.SearchFacts, Kept.IF_LISTED)
PROBES = Stage("probes", 1, facts.ProbeFacts, Kept.IF_LISTED)

# An ablation
TRIALS = Stage("trials", 2, facts.Facts, Kept.IF_LISTED)

# A steering experiment
STEERED = Stage("steered", 1, facts.Facts, Kept.IF_LISTED)

BY_NAME = {stage.name: stage for stage in list(globals().values()) if isinstance(stage, Stage)}
