"""The works that a methods paragraph cites. CITATION.cff lists the same ones."""

DALVI = (
    "Fahim Dalvi, Abdul Rafae Khan, Firoj Alam, Nadir Durrani, Jia Xu and Hassan Sajjad. 2022. Discovering Latent "
    "Concepts Learned in BERT. In International Conference on Learning Representations."
)
SCHUSTER = (
    "Carolin M. Schuster and Simon Hegelich. 2022. From BERT's Point of View: Revealing the Prevailing Contextual "
    "Differences. In Findings of the Association for Computational Linguistics: ACL 2022."
)
ADVICE = "Check this against what you did, and add citations for the model, the corpus and any tag sets of your own."


def named_software(versions: dict[str, str]) -> str:
    """Name lc-ray with the version that a pass recorded, if it recorded one."""
    return f"lc-ray {versions.get('lc-ray', '')}".strip()


def cite_software(versions: dict[str, str]) -> str:
    """Write the reference for the version of lc-ray that a pass recorded."""
    return f"The lc-ray developers. {named_software(versions)}. Software."


def in_prose(items: list[object]) -> str:
    """Join items as a sentence does: "0, 6 and 12"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def layers_in_prose(layers: list[int]) -> str:
    """Name some layers, which are in ascending order: "layer 12", "layers 0 to 12" or "layers 0, 6 and 12"."""
    if len(layers) > 2 and layers[-1] - layers[0] == len(layers) - 1:
        return f"layers {layers[0]} to {layers[-1]}"
    return f"{'layer' if len(layers) == 1 else 'layers'} {in_prose(list(layers))}"
