"""Tyres drawn for the report, as pictures and animations, and for ParaView."""
