"""Apache OODT's crawler options, configuration files and XML-RPC calls, over a staging source."""
