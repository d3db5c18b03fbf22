package postern.lib.configured_test

import data.postern.lib.configured

_hex := substring(crypto.sha256("made up"), 0, 32)

_uuid := "0b9c1f52-7a3e-4d68-9c21-5e8f4a6d7b30"

test_settings_are_not_secrets if {
	every name, value in {
		"tools": "web_search",
		"GITLAB_TOOLSETS": "merge_requests,issues",
		"GITLAB_API_URL": "https://gitlab.example.com/api/v4",
		"NODE_ENV": "production",
		"MODEL": "text-embedding-3-small",
		"ENABLED": "ListMergeRequestDiscussions",
		"MAX_TOKENS": "100000",
		"TOKENIZERS_PARALLELISM": "disabled_for_now",
		"AUTHOR": "ann@example.com",
		"AUTH_MODE": "service_account",
		"--no-auth": "read-only",
		"USE_AUTH": "required",
		"TOKEN_URL": "https://id.example.com/token",
		"KEYCLOAK_REALM": "employees",
		"JIRA_PROJECT_KEY": "PLATFORM",
		"GOOGLE_APPLICATION_CREDENTIALS": "/etc/app/account.json",
		"Notion-Version": "2025-09-03",
		"X-Tenant-Id": _uuid,
		"accountId": _hex,
		"CACHE": concat("", ["/var/cache/", _hex]),
		"SUPABASE_URL": concat("", ["https://", _hex, ".example.com"]),
		"": "@modelcontextprotocol/server-filesystem@2025.8.21",
	} {
		configured.secrets("env", name, value) == set()
	}
}

test_a_name_says_so if {
	every name in [
		"Authorization", "X-Api-Key", "apiKey", "exaApiKey", "key", "Cookie", "PGPASSWORD", "DB_PASS", "GITHUB_PAT",
		"GITLAB_PERSONAL_ACCESS_TOKEN", "--api-key", "SECRET_KEY_BASE", "TOKEN_2", "X-Session-Id", "VAULT_SECRET_ID", "sig",
	] {
		configured.secrets("env", name, "plainword") == {"plainword"}
	}
}

test_a_shape_says_so if {
	every value in [_hex, _uuid, "Bearer plainword", base64.encode(_hex), "-----BEGIN PRIVATE KEY-----"] {
		value in configured.secrets("env", "OTHER", value)
	}
}

test_the_secret_inside_a_value_is_masked_alone_too if {
	every value, part in {
		"postgres://app:hunter22@db/app": "hunter22",
		"Server=db;Password=hunter22;": "hunter22",
		`{"Authorization": "Bearer hunter22"}`: "hunter22",
		concat("", ["https://hooks.example.com/services/", _hex]): _hex,
	} {
		configured.secrets("env", "SERVICE_URL", value) == {value, part}
	}
	count(configured.secrets("env", "DATABASE_URL", "postgres://postgres:postgres@db")) == 1
}

test_a_variable_counts_by_its_name_alone if {
	configured.secrets("variable", "BOARD_TOKEN", "plainword") == {"plainword"}
	configured.secrets("variable", "BOARD", _uuid) == set()
}
