"""Reaching servers, as the plug-ins share it: verified TLS, time-outs and one-line errors."""
