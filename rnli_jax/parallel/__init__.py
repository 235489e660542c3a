"""Devices and processes: the mesh, the map over members, memory, and the settings of the process."""
