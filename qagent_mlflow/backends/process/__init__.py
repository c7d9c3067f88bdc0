"""Starts, watches and stops a server process, for any back end that has one."""
