"""Reading the vectors that concept methods work on, against stock forward passes."""

from functools import partial

import torch

from benchmark.models.tail import StoredActivations, write_activations
from tests.speed.classifiers import contestants
from tests.speed.race import Race


def activations(setup):
    for model, dataset, count in (("distilbert_sst2", "sst2", 256), ("gpt2", "ag_news", 64)):
        both = contestants(setup, model, dataset, count)
        ours, peer = partial(read_to_disk, both, setup.scratch), partial(read_in_file_order, both)
        yield Race(
            f"{model}, {dataset}",
            both.texts,
            ours,
            peer,
            setup.batch_sizes(2, 8, 32),
            trial=32,
        )


def read_to_disk(both, folder, texts):
    settings = {"layer": both.layer, "with_context": False, "batch_tokens": both.batch_tokens}
    write_activations(folder, both.ours, texts, texts, title="Reading", **settings)
    stored = StoredActivations(folder)
    return stored.hidden(), stored.logits


@torch.inference_mode()
def read_in_file_order(both, texts, batch_size):
    tokenizer, prompt, found = both.ours.tokenizer, both.ours.prompt, []
    for start in range(0, len(texts), batch_size):
        rows = tokenizer([text + prompt for text in texts[start : start + batch_size]])["input_ids"]
        lengths = torch.tensor([len(ids) for ids in rows], device=both.stock.device)
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True).to(lengths.device)
        mask = (torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]).long()
        logits, output = both.stock_outputs(ids, mask, output_hidden_states=True)
        hidden = output.hidden_states[both.layer][torch.arange(len(ids)), lengths - 1 if prompt else 0]
        found.append((hidden.cpu(), logits.cpu()))
    return [torch.cat(own) for own in zip(*found, strict=True)]
