"""The RPC methods for a restore."""


class Kernels(dict):
    def update_env(self, *, kernel_id, env):
        self[kernel_id].update(env)


async def test_a_kernel_is_given_the_hash_seed_of_a_run(rpc, workspace, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setattr(workspace, "kernels", Kernels(known={}))

    assert not await rpc.result("set_hash_seed", kernel_id="other")
    assert await rpc.result("set_hash_seed", kernel_id="known")
    assert workspace.kernels == {"known": {"PYTHONHASHSEED": "0"}}
