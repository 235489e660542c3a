"""BERT: the module, its tokenizer and its pretrained weights."""
