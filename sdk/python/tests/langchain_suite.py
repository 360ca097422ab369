"""LangChain's own tests of a sandbox, unchanged. scripts/sdk-python runs them with the deepagents that they fit."""

import pytest
from conftest import new_home
from langchain_tests.integration_tests import SandboxIntegrationTests

from cordon_sandbox import Sandbox
from cordon_sandbox.deepagents import CordonBackend


class TestLangChainsOwn(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, tmp_path_factory):
        with new_home(tmp_path_factory.mktemp("h")), Sandbox() as sandbox:
            yield CordonBackend(sandbox)
