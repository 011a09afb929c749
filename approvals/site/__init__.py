"""The stand-alone server: settings, URLs, logs, metrics, backups and the processes of `serve`."""
