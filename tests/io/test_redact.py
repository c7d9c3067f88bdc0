import pytest

from qagent_mlflow.io.redact import redact


@pytest.mark.parametrize(
    "form",
    [
        "env OPENAI_API_KEY={} python agent.py",
        "docker run -e AWS_SECRET_ACCESS_KEY={} agent",
        "ANTHROPIC_AUTH_TOKEN={}",
        "ChatOpenAI(openai_api_key='{}')",
        '{{"dbPassword": "{}"}}',
    ],
)
def test_a_secret_is_masked_whatever_its_name_begins_with(form):
    assert redact(form.format("hunter2")) == form.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "tests.test_reset_password::test_email",
        "tests.password::test_email",
        """sh -c 'LLM_API_KEY="$OPENAI_API_KEY" agent'""",
        "agent --api-key ${OPENAI_API_KEY}",
        "api_key=[redacted]",
    ],
)
def test_text_that_only_names_a_secret_is_kept(text):
    assert redact(text) == text
