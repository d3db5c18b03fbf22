package postern.list

# A call gets past this, to a refusal that says how the tool is accepted.
hide if {
	input.tool.status == "withheld"
	not input.requested
}
