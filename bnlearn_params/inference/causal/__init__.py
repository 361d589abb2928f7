"""Causal questions, which take the edges to be causes.

interventions.py   `do`, and the settings that it and `effect` take
effects.py         `effect`: its arguments, its choice of method, and its frame
worlds.py          a target's mean over some rows, where the cause is set
contrasts.py       comparing two settings, with an interval
warnings.py        where the answer rests on an assumption and not on the data
roots.py           where the model's population is not the data's
"""
