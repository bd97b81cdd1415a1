"""IntelAC on the fused back end. It mirrors `agent/intel_ac/`."""
