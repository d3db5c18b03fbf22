# METADATA
# description: Finds values by a path of up to six keys, such as items.*.title.
package postern.lib.path

# Rego has no recursion, so the six steps are written out.
values(root, dotted) := found if {
	keys := split(lower(dotted), ".")
	halfway := _step(_step(_step([root], keys, 0), keys, 1), keys, 2)
	found := _step(_step(_step(halfway, keys, 3), keys, 4), keys, 5)
}

# Letter case is ignored, as some apps ignore it when they read JSON.
_step(nodes, keys, depth) := [child |
	some node in nodes
	some key, child in node
	wanted in {"*", lower(sprintf("%v", [key]))}
] if {
	wanted := keys[depth]
} else := nodes
