"""Reading archives as streams, and writing only the wanted members, only inside one folder."""
