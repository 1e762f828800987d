"""Quantised weights as data: as they are saved, as a device packs them, and as other programs write them."""
