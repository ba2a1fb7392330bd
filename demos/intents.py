"""Teach intents from a few sentences each, one after another, and decline those never taught.

python demos/intents.py [ENCODER]

By default sentences are read by their letters, which needs no download. With `transformers`
installed, ENCODER may name a Hugging Face model, such as sentence-transformers/all-MiniLM-L6-v2.
"""

import sys

import numpy as np
import torch
from _output import save
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import HashingVectorizer

from streamvcl import ContinualClassifier

# Model-written and model-labelled. The last two of each are held out.
INTENTS = {
    "lost card": [
        "I have lost my card",
        "my card was stolen",
        "I can't find my card anywhere",
        "someone stole my wallet and card",
        "my card is missing, please block it",
        "I think I lost my card on the train",
        "please block my stolen card",
    ],
    "balance": [
        "what is my balance",
        "how much money do I have",
        "show my account balance",
        "how much is left in my account",
        "check the balance of my savings",
        "tell me my current balance",
        "how much money is in my savings account",
    ],
    "transfer": [
        "send 50 euros to my sister",
        "I want to transfer money",
        "make a transfer to my landlord",
        "can I send money abroad",
        "transfer 200 to this account",
        "send some money to my landlord",
        "how do I make a transfer",
    ],
    "new PIN": [
        "I forgot my PIN",
        "how do I change my PIN",
        "reset the PIN please",
        "my PIN code does not work",
        "I need a new PIN code",
        "can you reset my PIN code",
        "I want to change the PIN",
    ],
    "opening hours": [
        "when does the branch open",
        "what are your opening hours",
        "are you open on Sunday",
        "what time do you close today",
        "is the branch open late",
        "what time does the branch close",
        "are you open today",
    ],
}
UNKNOWN = [
    "play some jazz",
    "will it rain tomorrow",
    "book a table for two",
    "who won the match last night",
    "recommend a good novel",
    "turn off the kitchen lights",
]
SURE = 0.9


class Letters(torch.nn.Module):
    def forward(self, texts):
        hashed = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=1024)
        return torch.tensor(hashed.transform(texts).toarray())


class Pretrained(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        from transformers import AutoModel, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.encoder = AutoModel.from_pretrained(name)

    def forward(self, texts):
        tokens = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        hidden = self.encoder(**tokens.to(self.encoder.device)).last_hidden_state
        mask = tokens["attention_mask"][..., None]
        return (hidden * mask).sum(1) / mask.sum(1)


def main(encoder=None):
    backbone = Pretrained(encoder) if encoder else Letters()
    model = ContinualClassifier(method="analytic", backbone=backbone, seed=0)
    for intent, sentences in INTENTS.items():
        model.learn_many(sentences[:-2], [intent] * len(sentences[:-2]))

    asked = [(text, intent) for intent, texts in INTENTS.items() for text in texts[-2:]]
    texts, meant = zip(*asked, *((text, "declined") for text in UNKNOWN), strict=True)
    p = model.predict_proba(texts)
    answers = np.where(p.max(1) > SURE, model.classes_[p.argmax(1)], "declined")
    for text, answer, probability in zip(texts, answers, p.max(1), strict=True):
        print(f"{text:42}{answer:15}{probability:.2f}")
    print(f"{np.sum(answers == meant)} of {len(texts)} answered or declined rightly")

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for label, part in (("taught", slice(len(asked))), ("never taught", slice(len(asked), None))):
        axes.bar_label(
            axes.barh(texts[part], p.max(1)[part], label=label), answers[part], padding=3
        )
    axes.axvline(SURE, color="black", linestyle=":")
    axes.set(xlabel="probability of the likeliest intent", xlim=(0, 1.35), xticks=[0, 0.5, SURE, 1])
    axes.set_title("Five intents, from five sentences each")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    save(figure, "intents.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
