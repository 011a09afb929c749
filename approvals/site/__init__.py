"""The stand-alone server: settings, URLs, the home folder and the processes of `serve`."""
