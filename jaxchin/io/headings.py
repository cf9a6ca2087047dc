"""What a column's name suggests that it holds. Its values must then bear that out."""

import re

from jaxchin.costs.transformer import Counts
from jaxchin.io.quantities import POWERS

NOUNS = {"params": "size", "tokens": "tokens", "loss": "loss", "flops": "compute"}
SIZE_WORDS = {"params", "param", "parameters", "parameter", "nparams", "numparams"}
FLOP_POWERS = {"gflop": 9, "tflop": 12, "pflop": 15, "eflop": 18, "zflop": 21}
FLOP_POWERS |= {"gigaflop": 9, "teraflop": 12, "petaflop": 15, "exaflop": 18, "zettaflop": 21}
FLOP_WORDS = {"compute", "flop", "flos", *FLOP_POWERS}  # Hugging Face's trainer has total_flos.
# A whole name, or any one word of it.
NAMES = {
    "params": ({"n", "size", "modelsize", "modelsizen"}, SIZE_WORDS),
    "tokens": ({"d", "data", "datasize", "datasetsize", "ntokens"}, {"tokens", "token", "toks"}),
    "loss": ({"l", "nll", "crossentropy", "valloss", "evalloss", "trainloss"}, {"loss", "losses"}),
    "flops": ({"c", "budget"}, FLOP_WORDS),
}
# Rates, ratios and the like.
NEVER = {"per", "ratio", "second", "sec", "batch", "unique", "norm"}
NEVER |= {"multiplier", "mult", "factor", "fraction", "share", "pct", "percent"}
LOGARITHMS = {"log", "ln", "log10", "lg", "log2"}
POWER_OF_TEN = re.compile(r"(?<![\d.])(?:1e\+?|10\^|10\*\*)(\d\d?)(?!\d)", re.IGNORECASE)
BRACKETED = re.compile(r"[(\[].*")
SUPERSCRIPTS = str.maketrans(
    "\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079", "0123456789"
)
HYPERPARAMETER = re.compile(
    r"\b(\w*lr|learning rate|bs|bsz|gbs|batch ?(size)?|wd|weight decay|warm ?up|momentum|"
    r"dropout|beta|eps|epsilon|clip|init)\b"
)


def spelt_out(name: str) -> str:
    return re.sub(r"10([\u2070\u00b9\u00b2\u00b3\u2074-\u2079])", r"10^\1", name).translate(
        SUPERSCRIPTS
    )


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold()
    words = re.findall(r"[^\W_]+", re.sub(r"\bpf(?=\W*days?)", "pflop ", spaced))
    return [re.sub(r"(?<=flop)s$|(?<=illion)s$|(?<=thousand)s$", "", word) for word in words]


def role_of(name: str) -> str | None:
    """Which of params, tokens, loss and flops a column could be, perhaps as a logarithm."""
    name = POWER_OF_TEN.sub("", spelt_out(name))
    if re.search(r"__(MIN|MAX)$|/s(ec)?$", name, re.IGNORECASE):
        return None
    if names_perplexity(name) or bits_unit(name):
        return "loss"
    words = [word for word in words_of(name) if word not in LOGARITHMS]
    if len(words) > 1 and words[-1] in POWERS:
        words = [word for word in words[:-1] if word != "in"]
    if NEVER & set(words) or re.fullmatch(r"(n |num )?emb\w* param\w*", " ".join(words)):
        return None
    wholes = {"".join(words), "".join(words_of(BRACKETED.sub("", name)))}
    roles = [role for role, (whole, parts) in NAMES.items() if wholes & whole or parts & set(words)]
    if "loss" in roles:
        return "loss"
    return roles[0] if len(roles) == 1 else None


def roles_of(names: list[str]) -> list[str | None]:
    if any(name.startswith("metrics.") for name in names):  # MLflow calls every setting a param.
        names = [re.sub(r"^(params|metrics|tags)\.", "", name) for name in names]
    return list(map(role_of, names))


def is_indirect(name: str) -> bool:
    """Whether it names a logarithm, a perplexity or bits, which a plain column goes before."""
    return bool(LOGARITHMS & set(words_of(name)) or names_perplexity(name) or bits_unit(name))


def names_perplexity(name: str) -> bool:
    return bool(set(words_of(name)) & {"ppl", "perplexity"})


def bits_unit(name: str) -> str | None:
    text = " ".join(words_of(name))
    if re.search(r"\bbpb\b|\bbits? ?(per|a)? ?byte\b", text):
        return "bits a byte"
    if re.search(r"\bbpc\b|\bbits? ?(per|a)? ?char(acter)?\b", text):
        return "bits a character"
    return "bits" if re.search(r"\bloss\b.*\bbits\b|\bbits (per|a) token\b", text) else None


def names_unique_tokens(name: str) -> bool:
    words = set(words_of(name))
    allowed = {"unique", "tokens", "token", "data", "d", "n", "num", "in", *POWERS}
    return "unique" in words and words <= allowed


def names_epochs(name: str) -> bool:
    return bool(re.fullmatch(r"((n|num|number of|data|train) )*epochs", " ".join(words_of(name))))


def counted_by(name: str) -> Counts | None:
    """Which parameters a column of sizes counts, if its name says."""
    joined = "".join(words_of(name))
    if re.search("(non|no|without|wo|excl|excluding)(emb|vocab)", joined):
        return "non-embedding"
    if "activ" in joined or joined in ("na", "nact"):
        return "active"
    return "total" if "total" in joined else None


def names_a_run(name: str) -> bool:
    return "".join(words_of(name)) in {"run", "runname", "runid", "trainingrunid"}


def names_steps(name: str) -> bool:
    return bool({"step", "iter", "iteration", "checkpoint", "ckpt"} & set(words_of(name)))


def names_a_hyperparameter(text: str) -> bool:
    return bool(HYPERPARAMETER.search(re.sub(r"\d+", " ", " ".join(words_of(text)))))


def recognised(names: list[str], named: dict[str, str | None]) -> int:
    given = {name.strip().casefold(): role for role, name in named.items() if name}
    return len({given.get(name.casefold()) or role_of(name) for name in names} - {None})
