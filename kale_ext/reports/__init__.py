"""Where a past run spent its time and where its values came from, as records and as an HTML page."""
