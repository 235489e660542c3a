"""ESIM over ELMo: the module, the language model and its pretrained weights."""
