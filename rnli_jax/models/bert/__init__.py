"""Pretrained encoders that descend from BERT: BERT, RoBERTa, XLM-RoBERTa and DeBERTa-v2/v3."""
