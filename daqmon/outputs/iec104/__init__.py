"""An IEC 60870-5-104 server, on hat-drivers."""
