"""ReDo in Stable-Baselines3's SAC, with the diagnostics in its log.

Run it with `python examples/sb3_rule.py`.
"""

from stable_baselines3 import SAC

from slippery_envs.baselines import ReDo
from slippery_envs.baselines.sb3_callback import PlasticityCallback

model = SAC("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [32, 32]}, batch_size=64, seed=0, verbose=1)
model.learn(1000, callback=PlasticityCallback(ReDo(threshold=0.1, period=200), log_every=250))
