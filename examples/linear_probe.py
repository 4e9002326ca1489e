"""A linear probe on sentence embeddings: does the model know a question from a statement?

Beside linreg, it needs: pip install onnxruntime "tokenizers<1" huggingface_hub

The first run downloads the model, which takes 90 MB.
"""

import itertools

import linreg
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, in ONNX.
SUBJECTS = ["the cat", "my neighbour", "a pilot", "the committee", "her brother", "that robot", "the baker", "a child"]
VERBS = ["find", "paint", "sell", "carry", "forget", "repair"]
OBJECTS = ["the old map", "a red kite", "these letters", "the piano", "his bicycle", "some apples"]


def embed(sentences: list[str]) -> np.ndarray:
    """The mean of each sentence's token vectors, scaled to unit length."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(sentences)
    ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
    sums = tokens.sum(axis=1, where=mask[:, :, None] > 0)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def examples(subjects: list[str]) -> tuple[np.ndarray, list[str]]:
    """The two kinds have the same words, so only their order tells them apart."""
    parts = list(itertools.product(subjects, VERBS, OBJECTS))
    questions = [f"will {subject} {verb} {thing}" for subject, verb, thing in parts]
    statements = [f"{subject} will {verb} {thing}" for subject, verb, thing in parts]
    return embed(questions + statements), ["question"] * len(parts) + ["statement"] * len(parts)


probe = linreg.RidgeClassifierCV(alphas=np.logspace(-4, 2, 13)).fit(*examples(SUBJECTS[:6]))
print(f"alpha {probe.alpha_:.2g}; accuracy on new subjects {probe.score(*examples(SUBJECTS[6:])):.1%}")
