"""Tests against real servers, and how to install and start those."""
