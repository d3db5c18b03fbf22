# METADATA
# description: The npm package @modelcontextprotocol/server-memory.
package postern.profile.memory

# METADATA
# entrypoint: true
tool_table := [
	# Any agent may have written an entry, also one that was misled at the time.
	{"risk": "read", "labels": {"untrusted", "private"}, "tools": {"open_nodes", "read_graph", "search_nodes"}},
	{"risk": "write", "labels": set(), "tools": {"add_observations", "create_entities", "create_relations"}},
	{"risk": "destructive", "labels": set(), "tools": {"delete_entities", "delete_observations", "delete_relations"}},
]
