-- Within a JSON string a quote is escaped, so only the key itself matches.
CREATE INDEX notes_in_conflict ON notes (id) WHERE instr(content, '"conflicts":{');
