"""Language models with random weights, small enough to train a graft on in a test."""

import json
import re
import string

import mlx.core as mx

from continuum_mlx.vlm import wordings

TEMPLATE = "{% for m in messages %}Q:{{ m.content }}<end>{% endfor %}A:"


def write_language_model(folder, seed):
    """A Llama that reads one character a token."""
    from mlx_lm.models import llama
    from tokenizers import Tokenizer, decoders, models
    from transformers import PreTrainedTokenizerFast

    vocabulary = {token: i for i, token in enumerate(["<end>", *string.printable])}
    characters = Tokenizer(models.BPE(vocabulary, []))
    characters.decoder = decoders.Fuse()
    PreTrainedTokenizerFast(
        tokenizer_object=characters, eos_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    config = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 64}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config |= {"rms_norm_eps": 1e-5, "vocab_size": len(vocabulary), "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config))
    mx.random.seed(seed)
    llama.Model(llama.ModelArgs(**config)).save_weights(str(folder / "model.safetensors"))
    return str(folder)


def write_sentence_model(folder, seed=0):
    """A BERT without layers, so a sentence is the mean of its words' random vectors."""
    from mlx_vlm.models import bert
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    text = repr([value for name, value in vars(wordings).items() if name.isupper()])
    words = ["[PAD]", "[UNK]", *sorted(set(re.findall("[a-z]+", text.lower())))]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    config = {"model_type": "bert", "hidden_size": 48, "intermediate_size": 8}
    config |= {"num_hidden_layers": 0, "num_attention_heads": 1, "vocab_size": len(words)}
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 256}))
    mx.random.seed(seed)
    model = bert.Model(bert.ModelConfig.from_dict(config | {"max_position_embeddings": 256}))
    for table in (model.embeddings.position_embeddings, model.embeddings.token_type_embeddings):
        table.weight *= 0
    model.save_weights(str(folder / "model.safetensors"))
    return str(folder)
