"""Follows deployed boards through a LoRaWAN server's MQTT interface, and tells people."""
