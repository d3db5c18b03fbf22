# METADATA
# description: The npm package @modelcontextprotocol/server-slack.
package postern.profile.slack

import data.postern.lib.servers

# METADATA
# entrypoint: true
tool_table := [
	{
		"risk": "read", "labels": {"untrusted", "private"},
		"tools": {"slack_get_user_profile", "slack_get_users", "slack_list_channels"},
	},
	{
		"risk": "read", "in_channel": true, "labels": {"untrusted", "private"},
		"tools": {"slack_get_channel_history", "slack_get_thread_replies"},
	},
	{"risk": "write", "in_channel": true, "labels": set(), "tools": {"slack_add_reaction"}},
	{
		"risk": "write", "in_channel": true, "labels": {"outward"},
		"tools": {"slack_post_message", "slack_reply_to_thread"},
	},
]

audience := input.action.arguments.channel_id if {
	servers.listed_row.in_channel
	is_string(input.action.arguments.channel_id)
	regex.match(`^[CDG][A-Z0-9]{1,30}$`, input.action.arguments.channel_id)
}

# Slack fetches a link to show its preview. One without a scheme can carry data in its path, or in a subdomain.
fetched_text := concat("|", [
	`(?i)https?:|www\.`,
	`([\pL\pN]\.\pL[\pL\pN-]+|\d+(\.\d+){3})(:\d+)?[/?]`,
	`[\pL\pN]\.[\pL\pN-]+\.\pL{2}`,
])

refusals contains {"rule": "slack-channels", "message": message} if {
	channels := data.settings.slack.channels
	channels != null
	not input.tool.name in {"slack_get_user_profile", "slack_get_users", "slack_list_channels"}
	not audience in channels
	message := sprintf("Give the id of one of these channels: %s.", [concat(", ", channels)])
}
