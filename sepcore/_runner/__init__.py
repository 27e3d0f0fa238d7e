"""From any X to blocks of rows, and from blocks to threads."""
