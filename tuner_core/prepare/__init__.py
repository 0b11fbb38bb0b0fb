"""Turns what the user gave into checked objects for the engine. Every refusal here comes before the first fit."""
