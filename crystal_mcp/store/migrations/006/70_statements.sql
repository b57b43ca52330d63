-- Format 5 gave vectors only to openings. Recall quotes from anywhere, so the rest are now due.
UPDATE documents SET embedded = 0 WHERE embedded AND id IN (
    SELECT id >> 24 FROM passages WHERE id NOT IN (SELECT passage_id FROM vectors)
);
