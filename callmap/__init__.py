"""The application: it runs the methods of `helpers` on recordings, and keeps settings, results and decisions."""
