"""The parts that need Hugging Face's transformers. Nothing else imports it."""
