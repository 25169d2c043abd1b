"""The CPU kernel, on the processor's vector registers."""
