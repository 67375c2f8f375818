// CUDA's random distributions.
#pragma once
