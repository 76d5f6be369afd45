"""Which stored results the README and the manual's page of benchmarks show."""

from dataclasses import dataclass, field, replace


@dataclass
class Comparison:
    """One line of a table. ``row`` names a `Row` of the job, or a column of one of its tables.

    ``baselines`` and ``reference`` map a name in the results to the name to show. Only the
    strongest baseline is shown. A reference, such as a fit on all the labels, does not compete.
    ``{note}`` in the label stands for the row's note.
    """

    label: str
    job: str
    row: str
    baselines: dict[str, str] = field(default_factory=dict)
    reference: dict[str, str] = field(default_factory=dict)
    lower_is_better: bool = False
    ours: str = "pslearn"


def named(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def cost(label: str, job: str, row: str, baselines: dict[str, str]) -> Comparison:
    return Comparison(label, job, row, baselines, lower_is_better=True)


CRFSUITE = named("CRFsuite")
TRAINERS = named("CRFsuite L-BFGS", "CRFsuite passive-aggressive", "Vowpal Wabbit")
PARTIAL = {
    "CRFsuite on labelled runs": "CRFsuite on the labelled runs",
    "on whole sentences": "CRFsuite on whole sentences",
}
FACE_VALUE = {"taken at face value": "labels as given"}
VOTE = {"the vote": "majority vote"}
ALL_LABELS = named("all labels")
SPREADERS = {"scikit-image's random walker": "random walker", "GrabCut": "OpenCV's GrabCut"}
SMOOTHED = named("forest and Viterbi", "hmmlearn")
BESIDE_A_MODEL = {
    "both as equals": "both pooled",
    "the model's labels alone": "the model's alone",
    "the true ones alone": "the true ones alone",
    "stacked": "stacked CRFsuite",
}
MODEL_ITSELF = {"the model itself": "the model's own tags"}
GLUED = named("CRFsuite and glue")
ALIGNED = {"forced alignment": "HMM with forced alignment"}


def rules(corpus: str, label: str) -> Comparison:
    peers = VOTE | named("Snorkel", "skweak")
    return Comparison(label, "rules_alone", f"F1, `rules=`, {corpus}", peers)


def noisy(name: str) -> Comparison:
    peers = named("cleanlab") | FACE_VALUE
    return Comparison(
        f"Wrong labels, {name}: accuracy", "unknown_noise", f"Accuracy, {name}", peers
    )


def page(name: str) -> Comparison:
    return Comparison(f"{name}: F1", "labelling_page", name, named("random sentences"))


def student(label: str, job: str, share: int) -> Comparison:
    peers = {"CRFsuite": "CRFsuite as the student", "no teacher": "no teacher"}
    return Comparison(label, job, f"{share}% of the labels", peers, named("the teacher"))


def encoded(encoder: str, share: int) -> Comparison:
    row = f"`{encoder}`, {share}% of the labels"
    peer = {"CRFsuite": "CRFsuite with vectors"} if encoder == "WordVectors" else named("BiLSTM")
    return Comparison(f"{row}: F1", "encoded_english", row, peer, named("no encoder"))


def suite(job: str, sets: str) -> list[Comparison]:
    close = "Cells whose mean is at most 1 point under the alternative"
    far = "Single fits over 3 points under it"
    return [
        Comparison(f"{sets}: cells at most 1 point behind, {{note}}", job, close),
        Comparison(f"{sets}: single fits over 3 points behind, {{note}}", job, far),
    ]


chunking_time = cost("Chunking: `fit`", "chunking_speed", "`fit` with defaults", TRAINERS)
chunking_f1 = Comparison("Chunking: F1", "chunking_speed", "F1 of that fit", TRAINERS)
raw_text = Comparison(
    "`predict_spans` on raw text", "text_speed", "`predict_spans` on raw text", CRFSUITE
)
partial = Comparison(
    "English entities, 30% labelled: F1", "raw_words", "English F1, 30% labelled", PARTIAL
)
crowd = Comparison(
    "Entities from 47 crowd workers: F1",
    "crowd_entities",
    "Test F1, `Crowd()`",
    VOTE | named("crowd-kit"),
)
diseases = rules("NCBI", "Disease names from rules: F1")
clicks = Comparison(
    "Activities from one click in each: frames right", "motion_stamps", "Frames right", SMOOTHED
)
scan = Comparison(
    "`segment`, a heart scan: Dice",
    "scan_scribbles",
    "Beside the walker at its best",
    {"scikit-image's random walker, beta=15000": "random walker"},
)

TABLES = {
    "headlines": [
        replace(chunking_time, label="Train a chunker on CoNLL-2000"),
        replace(chunking_f1, label="Its F1"),
        replace(raw_text, label="Find entities in raw text"),
        partial,
        diseases,
        crowd,
        clicks,
        replace(scan, label="A heart scan from scribbles: Dice"),
        noisy("digits"),
    ],
    "training": [
        chunking_time,
        chunking_f1,
        cost("Spanish entities from words: `fit`", "fit_from_words", "`fit`", CRFSUITE),
        Comparison("Spanish entities from words: F1", "fit_from_words", "F1", CRFSUITE),
        Comparison(
            "`ChainLoss`, with its gradient", "chain_loss", "All labels", named("pytorch-crf")
        ),
    ],
    "tagging": [
        raw_text,
        Comparison("`predict` on words", "text_speed", "`predict` on lists of words", CRFSUITE),
        Comparison("With `WordVectors`", "text_speed", "The same with `WordVectors`", CRFSUITE),
        Comparison(
            "One sentence a call",
            "tagging_speed",
            "One sentence a call, lists of strings",
            CRFSUITE,
        ),
        cost("An English model after `prune()`", "shipped_size", "English: file", CRFSUITE),
        Comparison("Its F1", "shipped_size", "English: F1", CRFSUITE),
    ],
    "partial": [
        Comparison("Chunking, 10% labelled: F1", "chunking_accuracy", "F1, 10% labelled", PARTIAL),
        partial,
        Comparison(
            "Spanish entities, half unmarked: F1",
            "unmarked_entities",
            "F1, `Unmarked(0.5)`",
            FACE_VALUE | named("a tuned threshold"),
            {"all entities marked": "all labels"},
        ),
        crowd,
    ],
    "weak": [
        diseases,
        rules("laptop", "Laptop reviews from rules: F1"),
        rules("wikigold", "Wikipedia entities from rules: F1"),
        Comparison(
            "TREC questions from rules: macro F1",
            "keyword_rules",
            "TREC, published rules",
            VOTE | {"balanced": "balanced majority vote"} | named("Snorkel"),
        ),
        *(
            Comparison(
                f"{label}: F1", "language_models", f"F1, {name}", BESIDE_A_MODEL, MODEL_ITSELF
            )
            for name, label in [
                ("conll2003-llm", "CoNLL-2003 tagged by ChatGPT"),
                ("noisebench", "NoiseBench's language model"),
                ("mit-restaurant-llm", "Restaurant queries tagged by UniNER"),
            ]
        ),
    ],
    "labelling": [
        page("English, 150 actions"),
        page("English, 400 actions"),
        page("English with vectors, 400 actions"),
        page("Spanish, 400 actions"),
        page("English, 2,500 words"),
    ],
    "encoders": [
        encoded("WordVectors", 10),
        encoded("Transformer", 10),
        encoded("Transformer", 100),
        student("`distill`, 2% of the labels: F1", "students", 2),
        student("`distill`, 10% of the labels: F1", "students", 10),
    ],
    "recordings": [
        clicks,
        Comparison("The same: segment F1", "motion_stamps", "Segment F1", SMOOTHED),
        Comparison(
            "Raw ECG: samples right", "raw_ecg", "Samples right", named("boosting and Viterbi")
        ),
        Comparison(
            "The same: segment F1",
            "raw_ecg",
            "Segment F1 of the waves",
            named("boosting and Viterbi"),
        ),
        Comparison(
            "Birdsong from an `Order`: syllable errors",
            "orders",
            "Birdsong: syllable errors",
            ALIGNED,
            ALL_LABELS,
            lower_is_better=True,
        ),
        Comparison(
            "Activities from an `Order`: frames right",
            "orders",
            "Motion: frames right",
            ALIGNED,
            ALL_LABELS,
        ),
        Comparison(
            "Receipts from `Fields`: fields right", "records", "Receipts: fields right", GLUED
        ),
        Comparison(
            "Wrong words from `Contains`: average precision",
            "sentence_labels",
            "Average precision",
            {"every word inherits the label": "words inherit the label"},
            ALL_LABELS,
        ),
    ],
    "images": [
        Comparison("`segment`, a photograph: IoU", "scribbles", "Few strokes, segment", SPREADERS),
        scan,
        Comparison(
            "`GridSegmenter`, one patient: Dice", "scan_speed", "Dice", named("random forest")
        ),
        cost("Its time to fit and predict", "scan_speed", "Time", named("random forest")),
        Comparison(
            "`GridSegmenter`, new patients: Dice",
            "scan_patients",
            "Filters alone",
            {"a network, blurred": "MLP and blur"},
        ),
    ],
    "classifiers": [
        noisy("digits"),
        noisy("scenes"),
        noisy("TREC"),
        Comparison(
            "Candidate sets, letters, `hidden=256`: accuracy",
            "printed",
            "Candidate sets, `hidden=256`",
            {"forest": "trees, relabelled once"},
        ),
    ],
    "robustness": [
        *suite("robustness", "Development sets"),
        *suite("robustness_held_out", "Held-out sets"),
    ],
}

# Shown only while the baseline is ahead.
LOSSES = [
    Comparison(
        "Bibliographic references, all labels: F1", "shipped_size", "References: F1", CRFSUITE
    ),
    cost("That model after `prune()`", "shipped_size", "References: file", CRFSUITE),
    Comparison(
        "Spanish entities, all labels: F1",
        "raw_words",
        "Spanish F1, 100% labelled",
        {"CRFsuite": "CRFsuite L-BFGS"},
    ),
    Comparison(
        'Web pages labelled by name lists, `Unmarked("auto")`: F1',
        "distant_entities",
        "F1, webpage",
        FACE_VALUE,
    ),
    Comparison(
        "Recipe lines from `Fields`: fields right", "records", "Ingredients: fields right", GLUED
    ),
    Comparison(
        "`GridSegmenter` with DINOv2, new patients: Dice",
        "scan_patients",
        "With DINOv2-small",
        {"a network, blurred": "MLP and blur"},
    ),
    Comparison(
        "Horses as superpixel graphs: accuracy",
        "superpixels",
        "100% of superpixels labelled",
        named("each superpixel alone"),
    ),
    Comparison(
        "Multi-label `yeast`, 80% missing: micro-F1",
        "missing_entries",
        "micro-F1",
        {"yeast, per-label logistic regression": "logistic regression"},
        ours="yeast, ours",
    ),
    Comparison(
        "`ChainLoss` on raw ECG: segment F1",
        "chain_loss_ecg",
        "Segment F1",
        {"Cross-entropy, and a fixed switching penalty": "cross-entropy and a switching penalty"},
        ours="`ChainLoss`, its transitions at the network's rate",
    ),
    Comparison(
        "`GridLoss` on scribbles: Dice",
        "grid_loss_scribbles",
        "With `decode`",
        {"cross-entropy and smoothness": "cross-entropy and total variation"},
    ),
]
